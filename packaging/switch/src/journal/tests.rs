use super::*;
use std::process::Command;

/// A folder with a library, which has a second name outside it, and the bytes of a stand-in.
struct Scene {
    root: tempfile::TempDir,
    folder: PathBuf,
    library: PathBuf,
    stand_in: Vec<u8>,
}

impl Scene {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [folder, source, built, shared] = ["lib", "a.c", "a.so", "shared"].map(|name| root.path().join(name));
        fs::write(&source, format!("void {}(void) {{}}", stand_in::MARKER)).unwrap();
        assert!(Command::new("cc").args(["-shared", "-o"]).args([&built, &source]).status().unwrap().success());
        let library = folder.join("libggml-cpu.so.0");
        fs::create_dir(&folder).and_then(|()| fs::write(&library, "original")).unwrap();
        fs::hard_link(&library, shared).unwrap();
        Self { root, folder, library, stand_in: fs::read(built).unwrap() }
    }

    /// Takes the first `steps` of a switch, as a process that is then killed would.
    fn switch(&self, steps: usize) {
        let (folder, added) = (Folder::lock(&self.folder).unwrap(), self.folder.join("libggml-blas-fat.so"));
        let changes = [Change::Replace(self.library.clone()), Change::Add(added.clone())];
        let all: [&dyn Fn() -> Result<()>; 3] = [
            &|| folder.announce(folder.journal()?, &changes),
            &|| folder.replace(&self.library, &self.stand_in),
            &|| folder.put(&added, &self.stand_in),
        ];
        all[..steps].iter().try_for_each(|step| step()).unwrap();
    }

    fn upgrade(&self) {
        fs::remove_file(&self.library).and_then(|()| fs::write(&self.library, "newer")).unwrap();
    }

    #[track_caller]
    fn undoes_to(&self, content: &str) {
        undo(&self.folder, false).unwrap();
        assert_eq!(fs::read_to_string(&self.library).unwrap(), content);
        assert_eq!(self.folder.read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_switch_that_stopped_anywhere_can_be_finished_or_undone() {
    let scene = Scene::new();
    for steps in 0..=3 {
        scene.switch(steps);
        scene.undoes_to("original");
        scene.switch(steps);
        scene.switch(3);
        assert!(is_stand_in(&scene.library));
        assert_eq!(fs::read(scene.root.path().join("shared")).unwrap(), b"original");
        assert_eq!(undo(&scene.folder, true).unwrap().len(), 3);
        assert!(is_stand_in(&scene.library));
        scene.undoes_to("original");
    }
}

#[test]
fn an_upgrade_is_never_undone() {
    for switch_again in [0, 3] {
        let scene = Scene::new();
        scene.switch(3);
        scene.upgrade();
        scene.switch(switch_again);
        scene.undoes_to("newer");
    }
}

#[test]
fn a_lost_original_or_a_bad_journal_changes_nothing() {
    let scene = Scene::new();
    scene.switch(3);
    let refuses = |words| {
        let error = undo(&scene.folder, false).unwrap_err().to_string();
        assert!(error.contains(words) && is_stand_in(&scene.library), "{error}");
    };
    let journal = scene.folder.join(stand_in::FOLDER).join("journal.json");
    let text = fs::read_to_string(&journal).unwrap();
    for (content, words) in [
        (text.replace("\"version\": 1", "\"version\": 2"), "a later ggml-fat"),
        (text.replace("libggml-blas", "../libggml-blas"), "is not a file's name"),
        (text[..20].into(), "is damaged"),
    ] {
        fs::write(&journal, content).unwrap();
        refuses(words);
    }
    fs::write(&journal, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    fs::remove_file(kept(&scene.library)).unwrap();
    refuses("is missing or has changed");
}
