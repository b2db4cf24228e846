"""A value for every cell, rotation and primitive: how it is computed, learned and acted on."""
