//! A small shared map that forgets its oldest entry, so that no client can make the server grow.

use std::collections::VecDeque;

use parking_lot::{Mutex, MutexGuard};

pub(crate) struct Recent<K, V>(Mutex<VecDeque<(K, V)>>);

impl<K: Clone + PartialEq, V> Recent<K, V> {
    /// Returns what the key had before.
    pub(crate) fn put(&self, key: K, value: V) -> Option<V> {
        let earlier = self.take(&key);
        let mut entries = self.entries();
        entries.push_front((key, value));
        entries.truncate(CAPACITY);
        earlier
    }

    pub(crate) fn take(&self, key: &K) -> Option<V> {
        let mut entries = self.entries();
        let place = entries.iter().position(|(own, _)| own == key)?;
        entries.remove(place).map(|(_, value)| value)
    }

    pub(crate) fn keys(&self) -> Vec<K> {
        self.entries().iter().map(|(key, _)| key.clone()).collect()
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<(K, V)>> {
        self.0.lock()
    }
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

const CAPACITY: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_that_was_put_longest_ago_is_forgotten() {
        let recent = Recent::default();
        (0..CAPACITY).for_each(|key| _ = recent.put(key, "first"));
        assert_eq!(recent.put(0, "again"), Some("first"));
        recent.put(CAPACITY, "one too many");
        assert_eq!((recent.take(&0), recent.take(&1), recent.take(&0)), (Some("again"), None, None));
    }
}
