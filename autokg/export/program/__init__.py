"""What an exported entry runs. It is carried inside the export, and so must import little."""
