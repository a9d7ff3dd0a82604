"""What is measured: our app, and the same handler on each peer. Each runs in a process of its own."""
