"""Scenes, physics engines and the batch renderer."""
