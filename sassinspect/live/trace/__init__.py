"""`trace`: runs a program with a recorder on CUPTI inside it, and packs what that wrote into one file."""
