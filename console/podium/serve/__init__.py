"""Front ends that offer the team to other programs."""
