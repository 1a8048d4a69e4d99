use std::os::unix::fs::symlink;

use tapproof_plan::{Action, Step};
use tempfile::TempDir;

use super::*;

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn within(folder: &Path) -> LocalFiles {
    LocalFiles::within(&Limits::default(), &[folder.to_owned()])
}

fn build(files: &LocalFiles, paths: &[&str]) -> Result<Build, String> {
    files.build(None, &paths.iter().map(|path| (*path).to_owned()).collect::<Vec<_>>())
}

fn packed_names(files: &LocalFiles) -> Vec<String> {
    let file = files.builds.lock().values().next().unwrap().file.clone();
    let mut tar = tar::Archive::new(fs::File::open(file).unwrap());
    tar.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string()).collect()
}

#[test]
fn an_include_is_found_beside_its_plan_and_has_one_name_however_it_is_reached() {
    let folder = folder_with(&[("plans/a.yaml", ""), ("shared/login.yaml", "steps")]);
    let files = within(folder.path());
    let first = files.read(Some("plans/a.yaml"), "../shared/login.yaml").unwrap();
    let again = files.read(Some(&first.name), "./../shared/login.yaml").unwrap();
    assert_eq!((first.name.as_str(), first.bytes.as_slice()), ("shared/login.yaml", &b"steps"[..]));
    assert_eq!(again.name, first.name);
}

#[test]
fn nothing_outside_the_allowed_folders_is_read_or_even_shown_to_exist() {
    let folder = folder_with(&[("open/a.yaml", ""), ("open-not/b.apk", "private")]);
    let outside = folder.path().join("open-not/b.apk");
    symlink(&outside, folder.path().join("open/link.apk")).unwrap();
    let files = within(&folder.path().join("open"));
    for path in ["../open-not/b.apk", "../open-not/none.apk", "link.apk", outside.to_str().unwrap()] {
        assert!(files.read(None, path).err().unwrap().contains("outside the folders"), "{path}");
        assert!(build(&files, &[path]).unwrap_err().contains("outside the folders"), "{path}");
    }
    assert!(build(&files, &["."]).unwrap_err().contains("outside the folders"));
    assert_eq!(files.read(None, "none.yaml").err().unwrap(), "there is no none.yaml");
}

#[test]
fn the_same_app_packs_to_the_same_digest_wherever_and_whenever_it_was_built() {
    let app = [("Demo.app/Info.plist", "plist"), ("Demo.app/Frameworks/A", "code")];
    let (one, other) = (folder_with(&app), folder_with(&[app[1], app[0]]));
    let plist = fs::File::options().write(true).open(other.path().join(app[0].0)).unwrap();
    plist.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let files = within(one.path());
    let first = build(&files, &["Demo.app"]).unwrap();
    assert_eq!(first.digest, build(&within(other.path()), &["Demo.app/"]).unwrap().digest);
    assert_eq!(packed_names(&files), ["Demo.app", "Demo.app/Frameworks", app[1].0, app[0].0]);

    fs::write(one.path().join(app[1].0), "new code").unwrap();
    assert_ne!(build(&files, &["Demo.app"]).unwrap().digest, first.digest);
}

#[test]
fn splits_are_one_build_in_any_order_or_as_a_folder() {
    let folder = folder_with(&[("out/base.apk", "base"), ("out/en.apk", "en"), ("out/notes.txt", "")]);
    let files = within(folder.path());
    let listed = build(&files, &["out/en.apk", "out/base.apk"]).unwrap();
    assert_eq!(packed_names(&files), ["base.apk", "en.apk"]);
    assert_eq!(build(&within(folder.path()), &["out"]).unwrap().digest, listed.digest);
    assert_eq!(build(&files, &["out/base.apk"]).unwrap().digest, Digest::of(b"base"));
    assert!(build(&files, &["out/notes.txt"]).unwrap_err().contains("is not an `.apk`"));
}

#[test]
fn a_build_does_not_depend_on_how_other_plans_named_its_file() {
    let folder = folder_with(&[("out/base.apk", "base")]);
    let files = within(folder.path());
    let paths = ["out/base.apk", "./out/base.apk", "out"];
    let builds = paths.map(|path| build(&files, &[path]).unwrap());
    assert_eq!(builds, paths.map(|path| build(&within(folder.path()), &[path]).unwrap()));
    let steps = Vec::from(builds.map(|build| Step::from(Action::InstallApp(build))));
    assert_eq!(files.builds_of(&Plan { steps, ..Plan::default() }).len(), 2, "the APK, and its folder as a tar");
}

#[test]
fn an_app_keeps_its_inner_links_and_may_have_no_others() {
    let folder = folder_with(&[("Demo.app/Versions/A", "code"), ("private", "")]);
    symlink("A", folder.path().join("Demo.app/Versions/Current")).unwrap();
    assert!(build(&within(folder.path()), &["Demo.app"]).is_ok());
    symlink("../private", folder.path().join("Demo.app/out")).unwrap();
    assert!(build(&within(folder.path()), &["Demo.app"]).unwrap_err().contains("leads out of it"));
}
