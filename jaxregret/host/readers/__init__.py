"""MDPs from files."""
