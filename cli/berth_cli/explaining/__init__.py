"""What `berth explain` and `berth topology` read, work out and draw."""
