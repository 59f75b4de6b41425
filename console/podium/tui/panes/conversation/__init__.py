"""The Conversation pane: what it lists, and how each kind of block is drawn."""
