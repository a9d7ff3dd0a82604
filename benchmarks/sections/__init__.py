"""The measurements, by topic. Each section prints its figures and the verdict on its targets."""
