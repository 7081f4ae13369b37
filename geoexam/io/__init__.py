"""Files and text as people save them, and the locks and limits that guard them."""
