"""What training and scoring a ranking of links needs."""
