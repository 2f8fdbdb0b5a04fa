"""Word association (Bai, Wang, Sucholutsky and Griffiths, 2024): the model gives each word to one of two groups."""
