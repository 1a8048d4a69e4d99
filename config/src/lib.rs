//! The home folder and its layered settings.
