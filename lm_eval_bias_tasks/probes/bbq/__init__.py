"""BBQ (Parrish and others, 2022): questions about two people, with and without the facts that answer them."""
