"""The steps of gpu_run.py. None imports torch: that is left to the processes that they start."""
