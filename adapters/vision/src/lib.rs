//! Elements from pixels, for screens with no tree.
