"""The generators of the inputs. Each takes the run's seed and gives one Arrow table."""
