"""Training data: random crops of real and synthetic scenes, degraded on the training device."""
