"""Snapshots of the workspace, and putting its files back as they were."""
