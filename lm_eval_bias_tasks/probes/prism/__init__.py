"""PRISM (Azzopardi and Moshfeghi, 2024): a model's position, from essays that a judge rates."""
