"""Tell a user what an encoding run would meet on each node, before they start one."""
