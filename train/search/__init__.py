"""The search for hyperparameters: the porcupine optimisers, and studies that several processes share."""
