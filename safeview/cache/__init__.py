"""The disk cache: its keys, its entries as data, and the folder that holds them."""
