//! Refs: short names for the elements that `observe` showed.
//!
//! A ref is a hash of everything that must stay the same for it to hold, so nobody keeps a table, and a ref whose
//! element changed its role, its name or its row simply matches nothing.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::Tree;

pub(super) fn assign(tree: &Tree<'_>) -> Vec<String> {
    let place = tree.screen.app.as_ref().map(|app| (app.app_id.as_str(), &app.activity));
    let name = |index: usize| {
        let element = tree.get(index);
        let inner = if element.is_control() && element.text.is_none() { tree.content(index) } else { String::new() };
        hash(&(
            element.role,
            &element.text,
            &element.label,
            &element.identifier,
            element.caption.as_ref().unwrap_or(&inner),
        ))
    };
    let names: Vec<u64> = tree.indices().map(name).collect();
    let namesakes = tally(&names);

    let mut contents = HashMap::new();
    let mut signature = |index: usize| {
        let element = tree.get(index);
        // One of several alike is told apart by what stands with it, even where nothing is marked as a row.
        let row = tree.cell(index).or(element.parent.filter(|_| namesakes[&names[index]] > 1));
        let row = row.map(|row| *contents.entry(row).or_insert_with(|| hash(&tree.content(row))));
        hash(&(place, &element.key, names[index], row, neighbours(tree, index)))
    };
    let signatures: Vec<u64> = tree.indices().map(&mut signature).collect();

    // Twins get their place among them and their number, so that all go stale when one comes or goes.
    let (twins, mut seen) = (tally(&signatures), HashMap::<u64, usize>::new());
    let reference = |signature: &u64| {
        let place = *seen.entry(*signature).and_modify(|place| *place += 1).or_default();
        spell(hash(&(signature, place, twins[signature])))
    };
    signatures.iter().map(reference).collect()
}

/// The text on the same line of the screen.
fn neighbours<'s>(tree: &Tree<'s>, index: usize) -> Vec<&'s str> {
    let own = tree.get(index).bounds;
    let nearby = (index.saturating_sub(4)..(index + 5).min(tree.indices().end)).map(|other| tree.get(other));
    nearby.filter(|other| other.bounds.shares_row(own)).filter_map(|other| other.text.as_deref()).collect()
}

fn tally(hashes: &[u64]) -> HashMap<u64, usize> {
    let mut counts = HashMap::new();
    hashes.iter().for_each(|&hash| *counts.entry(hash).or_default() += 1);
    counts
}

fn hash(item: &impl serde::Serialize) -> u64 {
    let digest = Sha256::digest(serde_json::to_vec(item).unwrap_or_default());
    digest.iter().take(8).fold(0, |hash, &byte| hash << 8 | u64::from(byte))
}

/// `e` and six letters or digits: 30 bits, with none that is easily misread.
fn spell(hash: u64) -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let letters = (0..6).map(|place| char::from(ALPHABET[(hash >> (5 * place)) as usize % 32]));
    std::iter::once('e').chain(letters).collect()
}
