"""What may be asked of a store, and by whom. The routes and the commands both come here."""
