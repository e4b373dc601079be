"""Alike terms as one array operation, so that thousands of them compile like five."""
