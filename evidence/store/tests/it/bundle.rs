//! Bundles: sound ones, altered ones, ones that a dishonest controller signed again, and zips that are not bundles.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::PathBuf,
};

use data_encoding::BASE64;
use serde_json::{Value, json};
use tapproof_protocol::task::TaskRecord;
use tapproof_store::bundle::{BundleError, KnownKeys, PublicKey, Signer, export, verify};
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
    status::Status,
};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::lab::{DECLINED, Key, Lab, PASS, Run, sealed};

/// An unpacked bundle. Its files are the statement, the record, the events, then the blobs.
#[derive(Clone)]
struct Bundle {
    path: PathBuf,
    files: Vec<(String, Vec<u8>)>,
}

fn controller() -> Key {
    Key::seeded(2)
}

impl Bundle {
    fn of(lab: &Lab, record: &TaskRecord) -> Self {
        let (key, path) = (controller(), lab.home.path().join(format!("out/{}.zip", record.task_id)));
        export(&lab.store, &record.task_id, &Signer { key: key.public(), sign: &|message| key.sign(message) }, &path)
            .unwrap();
        let mut zip = ZipArchive::new(File::open(&path).unwrap()).unwrap();
        let files = (0..zip.len()).map(|at| {
            let (mut file, mut content) = (zip.by_index(at).unwrap(), Vec::new());
            file.read_to_end(&mut content).unwrap();
            (String::from_utf8(file.name_raw().to_vec()).unwrap(), content)
        });
        Self { files: files.collect(), path }
    }

    fn text(&self, at: usize) -> String {
        String::from_utf8(self.files[at].1.clone()).unwrap()
    }

    fn replace(&mut self, at: usize, old: &str, new: &str) {
        assert!(self.text(at).contains(old), "{old}");
        self.files[at].1 = self.text(at).replace(old, new).into();
    }

    fn edit_lines(&mut self, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.text(2).lines().map(str::to_owned).collect();
        change(&mut lines);
        self.files[2].1 = (lines.join("\n") + "\n").into();
    }

    /// What a controller that lies can do: list the files as they now are, and sign that.
    fn sign_again(&mut self) {
        let mut envelope: Value = serde_json::from_slice(&self.files[0].1).unwrap();
        let payload = BASE64.decode(envelope["payload"].as_str().unwrap().as_bytes()).unwrap();
        let mut statement: Value = serde_json::from_slice(&payload).unwrap();
        let subjects = self.files[1..]
            .iter()
            .map(|(name, content)| json!({"name": name, "digest": {"sha256": Digest::of(content)}}));
        statement["subject"] = subjects.collect();
        let record: Value = serde_json::from_str(&self.text(1)).unwrap();
        for key in ["status", "verified", "judge_version"] {
            statement["predicate"][key] = record["result"][key].clone();
        }
        let payload = statement.to_string();
        let signature =
            controller().sign(format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len()).as_bytes());
        envelope["payload"] = BASE64.encode(payload.as_bytes()).into();
        envelope["signatures"][0]["sig"] =
            BASE64.encode(&data_encoding::HEXLOWER.decode(signature.as_bytes()).unwrap()).into();
        self.files[0].1 = envelope.to_string().into();
    }

    fn pack(&self) {
        let mut zip = ZipWriter::new(File::create(&self.path).unwrap());
        for (name, content) in &self.files {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(content).unwrap();
        }
        zip.finish().unwrap();
    }

    #[track_caller]
    fn is_refused(&self, told: &str, change: impl FnOnce(&mut Self)) {
        let mut changed = self.clone();
        change(&mut changed);
        changed.pack();
        let refusal = verify(&self.path, &KnownKeys::default()).unwrap_err().to_string();
        assert!(refusal.contains(told), "{refusal}");
    }
}

#[test]
fn a_bundle_verifies_with_no_home_and_names_its_signers() {
    let lab = Lab::new();
    let record = lab.run(PASS);
    let mut bundle = Bundle::of(&lab, &record);
    fs::remove_dir_all(lab.home.path().join("evidence")).unwrap();
    let audit = verify(&bundle.path, &KnownKeys::default()).unwrap();
    assert_eq!((Some(audit.result), audit.signed_by, audit.trusted), (record.result, controller().public(), false));
    assert_eq!((audit.sealed_by[0].node.as_str(), audit.sealed_by[0].key), ("rack", Key::node().public()));

    // The tests' own signing and packing change nothing, so a refusal below is for the change that was made.
    bundle.sign_again();
    bundle.pack();
    assert!(verify(&bundle.path, &KnownKeys::default()).is_ok());
}

#[test]
fn trust_must_cover_the_controller_and_the_node() {
    let lab = Lab::new();
    let path = Bundle::of(&lab, &lab.run(PASS)).path;
    let (controller, node) = (controller().public(), Key::node().public());
    let unknown = |controllers: &[PublicKey], nodes: &[PublicKey]| {
        let audit = verify(&path, &KnownKeys { controllers: controllers.into(), nodes: nodes.into() }).unwrap();
        assert!(audit.result.verified && audit.trusted == audit.unknown_signers.is_empty());
        audit.unknown_signers
    };
    assert_eq!(unknown(&[controller], &[node]), []);
    assert_eq!(unknown(&[controller], &[]), [node]);
    assert_eq!(unknown(&[], &[controller, node]), [controller]);
}

#[test]
fn an_envelope_may_have_more_fields_and_signatures_and_its_keyid_decides_nothing() {
    let lab = Lab::new();
    let bundle = Bundle::of(&lab, &lab.run(PASS));
    let (own, other) = (controller().public(), Key::seeded(3));
    let opened = |known: PublicKey, change: &dyn Fn(&mut Value)| {
        let (mut changed, mut envelope) = (bundle.clone(), serde_json::from_str(&bundle.text(0)).unwrap());
        change(&mut envelope);
        changed.files[0].1 = Value::to_string(&envelope).into();
        changed.pack();
        let known = KnownKeys { controllers: vec![known], nodes: vec![Key::node().public()] };
        verify(&bundle.path, &known).ok().map(|audit| (audit.signed_by, audit.trusted))
    };
    let countersign = |envelope: &mut Value| {
        let payload =
            String::from_utf8(BASE64.decode(envelope["payload"].as_str().unwrap().as_bytes()).unwrap()).unwrap();
        let sig = other.sign(format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len()).as_bytes());
        let sig = BASE64.encode(&data_encoding::HEXLOWER.decode(sig.as_bytes()).unwrap());
        envelope["note"] = json!("released");
        let more = [json!({"keyid": "rsa-1", "sig": "AAAA", "cert": ""}), json!({ "sig": sig })];
        envelope["signatures"].as_array_mut().unwrap().splice(0..0, more);
    };
    assert_eq!(opened(own, &countersign), Some((own, true)));
    assert_eq!(opened(other.public(), &countersign), Some((other.public(), true)));

    let misnamed = |envelope: &mut Value| envelope["signatures"][0]["keyid"] = json!(other.public());
    assert_eq!((opened(own, &misnamed), opened(other.public(), &misnamed)), (Some((own, true)), None));
    let with_a_claim = |envelope: &mut Value| {
        envelope["signatures"].as_array_mut().unwrap().insert(0, json!({"keyid": other.public(), "sig": "AAAA"}));
    };
    assert_eq!(opened(other.public(), &with_a_claim), Some((own, false)));
    assert_eq!(opened(own, &|envelope| envelope["signatures"] = json!([])), None);
}

#[test]
fn a_task_with_two_verdicts_is_exported_with_both_and_is_never_signed_as_verified() {
    let lab = Lab::new();
    for (run, stored) in [(DECLINED, Status::Completed), (PASS, Status::Failed)] {
        let record = crate::lab::restated(&lab.run(run), stored, 1);
        lab.store.save(&record).unwrap();
        let bundle = Bundle::of(&lab, &record);
        let result = verify(&bundle.path, &KnownKeys::default()).unwrap().result;
        assert_eq!((result.verified, result.verdicts.unwrap().stored.status), (false, stored));
        assert_eq!(serde_json::from_str::<Value>(&bundle.text(1)).unwrap()["result"]["verified"], false);
    }
}

#[test]
fn a_task_whose_node_was_lost_still_makes_a_sound_bundle() {
    let lab = Lab::new();
    let (mut record, lines) = lab.start(PASS);
    lab.store.append_events(&record.task_id, &lines[..7]).unwrap();
    record.stopped = Some(Error::new(Code::NodeUnreachable, "rack is out of reach"));
    let audit = verify(&Bundle::of(&lab, &lab.finish(record)).path, &KnownKeys::default()).unwrap();
    assert_eq!((audit.result.status, audit.unsealed_events), (Status::Inconclusive, 7));
}

#[test]
fn changing_removing_adding_or_reordering_anything_says_where() {
    let lab = Lab::new();
    let bundle = Bundle::of(&lab, &lab.run(PASS));
    for (at, (name, _)) in bundle.files.iter().enumerate() {
        bundle.is_refused(&format!("{name}: "), |own| own.files[at].1[30] ^= 1);
        bundle.is_refused(&format!("{name}: it is missing"), |own| drop(own.files.remove(at)));
    }
    bundle.is_refused("its signature does not match", |own| own.replace(0, "\"payload\":\"eyJ", "\"payload\":\"eyK"));
    bundle.is_refused("../../note: it was added", |own| own.files.push(("../../note".into(), b"hello".into())));
    bundle.is_refused("events.jsonl: it is not in the place", |own| own.files.swap(1, 2));
    bundle
        .is_refused("event 5 of segment 0 is missing or out of order", |own| own.edit_lines(|lines| lines.swap(4, 5)));
    bundle.is_refused("event 9 of segment 0 is missing", |own| own.edit_lines(|lines| drop(lines.remove(8))));
    bundle.is_refused("events.jsonl: it is not the file that was signed", |own| {
        own.edit_lines(|lines| drop(lines.pop()))
    });

    bundle.pack();
    let packed = fs::read(&bundle.path).unwrap();
    for padded in [[&packed, &b"after"[..]].concat(), [&b"before"[..], &packed].concat()] {
        fs::write(&bundle.path, padded).unwrap();
        assert!(verify(&bundle.path, &KnownKeys::default()).unwrap_err().to_string().contains("the zip: "));
    }
}

#[test]
fn a_controller_cannot_sign_a_failure_into_a_pass() {
    let lab = Lab::new();
    let (failed, passed) =
        (Bundle::of(&lab, &lab.run(DECLINED)), Bundle::of(&lab, &lab.run(Run { answer: "Order placed", ..DECLINED })));
    let lie = |told: &str, change: &dyn Fn(&mut Bundle)| {
        failed.is_refused(told, |own| {
            own.replace(1, "\"status\": \"failed\"", "\"status\": \"completed\"");
            own.replace(1, "\"verified\": false", "\"verified\": true");
            change(own);
            own.sign_again();
        });
    };
    let observation = failed
        .files
        .iter()
        .rposition(|(name, content)| name.ends_with(".json") && content.starts_with(b"{\"read"))
        .unwrap();

    let mut restated = failed.clone();
    restated.replace(1, "\"status\": \"failed\"", "\"status\": \"completed\"");
    restated.replace(1, "\"verified\": false", "\"verified\": true");
    restated.sign_again();
    restated.pack();
    let result = verify(&restated.path, &KnownKeys::default()).unwrap().result;
    assert_eq!(
        (result.status, result.verified, result.verdicts.unwrap().stored.verified),
        (Status::Failed, false, true)
    );

    lie("is not the file that the node recorded", &|own| {
        own.files[observation].1.clone_from(&passed.files[observation].1)
    });
    lie("belongs to another task", &|own| own.files[2..].clone_from_slice(&passed.files[2..]));
    lie("line 1: the node used pixel-7, not the task's device", &|own| own.replace(1, "pixel-7", "pixel-9"));
    lie("its plan has changed since it ran", &|own| {
        let mut record = serde_json::from_slice::<TaskRecord>(&own.files[1].1).unwrap();
        record.spec.success_criteria.clear();
        own.files[1].1 = serde_json::to_vec_pretty(&record).unwrap();
    });
    lie("line 1: the node ran another plan", &|own| {
        let mut record = serde_json::from_slice::<TaskRecord>(&own.files[1].1).unwrap();
        record.spec.success_criteria.clear();
        record.plan_digest = record.spec.digest();
        own.files[1].1 = serde_json::to_vec_pretty(&record).unwrap();
    });
    lie("line 19: the seal does not match", &|own| {
        let facts = passed
            .text(2)
            .lines()
            .take(18)
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take())
            .collect();
        let forger = Key::seeded(3);
        own.edit_lines(|lines| *lines = sealed(&crate::lab::id("task-1"), facts, &forger));
        own.replace(2, &forger.public().to_string(), &Key::node().public().to_string());
    });
    passed.is_refused("no node sealed its last 18 events", |own| {
        own.edit_lines(|lines| drop(lines.pop()));
        own.sign_again();
    });
}

#[test]
fn a_hostile_zip_is_refused_and_writes_nothing() {
    let lab = Lab::new();
    let bundle = Bundle::of(&lab, &lab.run(PASS));
    bundle.is_refused("task.json: it unpacks to more than", |own| own.files[1].1 = vec![b' '; 17 << 20]);
    bundle.is_refused("statement.dsse.json: ", |own| own.files[0].1 = vec![b'['; 100_000]);

    bundle.is_refused("its screen reads add up to more than", |own| {
        let screen = vec![b' '; 1 << 20];
        let look = json!({"type": "observed", "look": 1, "screen": {"digest": Digest::of(&screen), "bytes": 1}});
        let start = serde_json::from_str::<Value>(own.text(2).lines().next().unwrap()).unwrap()["event"].take();
        let facts = [vec![start], vec![look; 300]].concat();
        own.edit_lines(|lines| *lines = sealed(&crate::lab::id("task-1"), facts, &Key::node()));
        own.files.splice(3.., [(format!("blobs/{}.json", Digest::of(&screen)), screen)]);
        own.sign_again();
    });

    let mut twins = bundle.clone();
    twins.files.push(("task.jsoN".into(), b"{}".into()));
    twins.pack();
    let mut packed = fs::read(&bundle.path).unwrap();
    while let Some(at) = packed.windows(9).position(|name| name == b"task.jsoN") {
        packed[at + 8] = b'n';
    }
    for content in [&packed[..], &packed[..packed.len() / 2], b"", &b"PK\x05\x06".repeat(5000)] {
        fs::write(&bundle.path, content).unwrap();
        assert!(verify(&bundle.path, &KnownKeys::default()).unwrap_err().to_string().contains("the zip: "));
    }
    let folder = bundle.path.parent().unwrap();
    assert!(matches!(verify(folder, &KnownKeys::default()), Err(BundleError::Unreadable { .. })));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn a_damaged_task_leaves_no_bundle() {
    let lab = Lab::new();
    let (record, key, folder) = (lab.run(PASS), controller(), lab.home.path().join("out"));
    fs::write(lab.store.blob_path(&record.result.unwrap().evidence[1].sha256), "not the picture").unwrap();
    let signer = Signer { key: key.public(), sign: &|message| key.sign(message) };
    assert!(export(&lab.store, &record.task_id, &signer, &folder.join("task.zip")).is_err());
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}
