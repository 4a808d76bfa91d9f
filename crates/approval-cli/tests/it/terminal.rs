//! A person at a terminal.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    process::Command,
    sync::{Arc, Mutex},
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{LocalModes, tcgetattr},
};

use crate::support::{Background, eventually};

pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been waited for.
    read: usize,
    /// How many lines were typed.
    pub answered: usize,
    process: Background,
}

impl Terminal {
    pub fn open(mut command: Command) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end = || rustix::fs::open(OsStr::from_bytes(name.as_bytes()), flags, Mode::empty()).unwrap();
        let process = Background(command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap());
        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, drawn) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut chunk) {
                drawn.lock().unwrap().extend(&chunk[..count]);
            }
        });
        Self { keyboard, screen, read: 0, answered: 0, process }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).replace("\r\n", "\n")
    }

    /// Waits for `words` to appear after whatever was last waited for.
    #[track_caller]
    pub fn sees(&mut self, words: &str) -> &mut Self {
        let mut polls_after_exit = 0;
        let at = eventually(words, || {
            let (screen, ended) = (self.screen(), self.process.0.try_wait().unwrap().is_some());
            polls_after_exit += usize::from(ended);
            assert!(polls_after_exit < 100, "it ended without saying {words:?}:\n{screen}");
            screen.get(self.read..)?.find(words)
        });
        self.read += at + words.len();
        self
    }

    #[track_caller]
    pub fn answers(&mut self, question: &str, answer: &str) -> &mut Self {
        self.sees(question).types(answer)
    }

    /// Also waits for the echo to be off, as it must be.
    #[track_caller]
    pub fn answers_unseen(&mut self, question: &str, answer: &str) -> &mut Self {
        self.sees(question);
        eventually("the echo to go off", || {
            (!tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO)).then_some(())
        });
        self.types(answer)
    }

    pub fn types(&mut self, line: &str) -> &mut Self {
        self.answered += 1;
        self.keyboard.write_all(format!("{line}\n").as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn exits(&mut self, status: i32) {
        let ended = eventually("the command to end", || self.process.0.try_wait().unwrap());
        assert_eq!(ended.code(), Some(status), "{}", self.screen());
    }
}
