"""From files, in each form that users and publishers have, to rows."""
