//! Plans, screens, events and the rules that judge them.
