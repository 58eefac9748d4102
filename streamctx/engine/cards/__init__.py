"""Make the cards of annotators and contexts."""
