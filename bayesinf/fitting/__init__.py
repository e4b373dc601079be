"""The stages of one fit, in order, and their failures in the words of the model."""
