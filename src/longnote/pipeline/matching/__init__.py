"""What `longnote audit` and `longnote similar` share."""
