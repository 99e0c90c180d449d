//! One line that tells how far long work has come, and is gone when it ends.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use runjoin::report::Progress;
use runjoin::report::Stage;
use runjoin::report::Watcher;
use runjoin_runtime::figures::format_count;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(200);
const BAR_WIDTH: usize = 16;

struct Line<Write> {
    state: Mutex<State>,
    ended: Condvar,
    write: Write,
}

#[derive(Default)]
struct State {
    latest: Progress,
    /// `None` while nothing runs.
    stage_began: Option<Instant>,
    /// The columns that the line takes now.
    shown: usize,
}

/// A watcher that draws through `write`, which gets carriage returns and ASCII text and nothing else.
pub fn progress_line(write: impl Fn(&str) + Send + Sync + 'static) -> Watcher {
    let line = Arc::new(Line { state: Mutex::default(), ended: Condvar::new(), write });
    Watcher(Arc::new(move |progress| {
        let mut state = line.state.lock();
        let before = std::mem::replace(&mut state.latest, progress);
        if progress.stage == Stage::Done {
            state.stage_began = None;
            line.draw(&mut state, "");
            line.ended.notify_all();
        } else if state.stage_began.is_none() {
            state.stage_began = Some(Instant::now());
            let line = line.clone();
            // Without a thread there is just no display.
            thread::Builder::new().spawn(move || line.keep_drawing()).ok();
        } else if progress.stage != before.stage {
            state.stage_began = Some(Instant::now());
        }
    }))
}

impl<Write: Fn(&str)> Line<Write> {
    fn keep_drawing(&self) {
        let (mut state, mut wait) = (self.state.lock(), DELAY);
        loop {
            self.ended.wait_while_for(&mut state, |state| state.stage_began.is_some(), wait);
            let Some(began) = state.stage_began else { return };
            let mut text = describe(state.latest, began.elapsed());
            // A line that wrapped could not be drawn over.
            let columns = terminal_size::terminal_size_of(std::io::stderr())
                .map_or(usize::MAX, |(width, _)| width.0.into());
            text.truncate(columns.saturating_sub(1));
            self.draw(&mut state, &text);
            wait = INTERVAL;
        }
    }

    fn draw(&self, state: &mut State, text: &str) {
        let width = std::mem::replace(&mut state.shown, text.len()).max(text.len());
        if width > 0 {
            (self.write)(&format!("\r{text:width$}{}", if text.is_empty() { "\r" } else { "" }));
        }
    }
}

fn describe(progress: Progress, elapsed: Duration) -> String {
    let seconds = elapsed.as_secs_f64().max(1e-3);
    let rate = match progress.rows_read as f64 / seconds {
        rate if rate >= 1e6 => format!("{:.1}M rows/s", rate / 1e6),
        rate => format!("{} rows/s", format_count(rate as u64)),
    };
    let stage = progress.stage;
    match progress.share.filter(|&share| share > 0.0) {
        Some(share) => {
            let bar = "#".repeat((share * BAR_WIDTH as f64) as usize);
            let (percent, left) = ((100.0 * share) as u8, clock(seconds * (1.0 - share) / share));
            format!("{stage} [{bar:-<BAR_WIDTH$}] {percent:3}%  {rate}  {left} left")
        }
        None if progress.rows_read > 0 => {
            format!("{stage}: {} rows read  {rate}  {}", format_count(progress.rows_read), clock(seconds))
        }
        None => format!("{stage}  {}", clock(seconds)),
    }
}

fn clock(seconds: f64) -> String {
    match seconds.ceil() as u64 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_share_done() {
        let mut progress = Progress::default();
        (progress.stage, progress.rows_read, progress.share) = (Stage::Joining, 75_000_000, Some(0.25));
        let line = describe(progress, Duration::from_secs(30));
        assert_eq!(line, "joining [####------------]  25%  2.5M rows/s  1 min 30 s left");
    }
}
