"""The environments of the settings in `model/settings`."""
