"""Text for the results of simulations. It formats findings and tables, and computes no statistics."""
