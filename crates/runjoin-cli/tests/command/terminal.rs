//! The preview, on a pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::scratch::{Scratch, keys};

/// What a join shows on a terminal 40 columns wide.
fn shown(scratch: &Scratch, args: &str, no_color: &str) -> String {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    tcsetwinsize(&screen, Winsize { ws_row: 24, ws_col: 40, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let terminal = File::options().write(true).open(ptsname(&screen, []).unwrap().to_str().unwrap()).unwrap();
    let environment = [("NO_COLOR", no_color), ("TERM", "xterm")];
    let mut child =
        scratch.command(args).envs(environment).stdout(terminal).stderr(Stdio::null()).spawn().unwrap();
    let mut bytes = Vec::new();
    // Linux ends the text with an error once the terminal is closed.
    let _ = File::from(screen).read_to_end(&mut bytes);
    assert!(child.wait().unwrap().success());
    String::from_utf8(bytes).unwrap().replace("\r\n", "\n")
}

#[test]
fn the_first_rows_and_the_count() {
    let scratch = Scratch::new();
    scratch.write("keys.csv", keys(50_000));
    let text = shown(&scratch, "keys.csv keys.csv --on k --order left", "1");
    let rows: String = (0..20).map(|key| format!("{key:2}\n")).collect();
    assert_eq!(text, format!(" k\n──\n{rows}50,000 rows (20 shown), 1 column\n"));
}

#[test]
fn values_stay_text_and_fit() {
    let scratch = Scratch::new();
    scratch.write("in.csv", format!("k,\"a\nb\"\n2,\x1b]0;title\x07{}\n", "long ".repeat(50)));
    for args in ["", " --format parquet", " -o -"] {
        let text = shown(&scratch, &format!("in.csv r.csv --on k{args}"), "1");
        assert!(text.contains("a\\nb") && text.contains("\\u{1b}]0;title\\u{7}long"), "{text}");
        assert!(
            text.lines().all(|line| line.chars().count() <= 40 && !line.contains(char::is_control)),
            "{text}"
        );
    }
    assert!(shown(&scratch, "l.csv r.csv --on k", "").starts_with("\x1b[1mk\x1b[0m"));
}
