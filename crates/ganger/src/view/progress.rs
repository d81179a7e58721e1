//! Ganger's own account of running jobs, on standard error: live on a terminal, else in lines.

use std::{cell::RefCell, time::Duration};

use ganger_api::{Counts, Event, Job, JobDetail, JobState, Stream, TaskState, Update};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{
    job::{event_line, headline, task_line, title},
    terminal, words,
};
use crate::{error::Result, output::out};

const TICK: Duration = Duration::from_millis(100);
const MOST_TASKS_SHOWN: usize = 6;

/// How much Ganger says while it waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// On a terminal, why a job has not started; nothing else.
    WhyWaiting,
    /// On a terminal, live progress that leaves no trace.
    Transient,
    /// Live progress on a terminal, and events anywhere.
    Events,
}

/// The display for all jobs that one command follows. Clones share it.
///
/// Whatever is written while it is up goes through [`Self::above`], or it would tear the rows.
#[derive(Clone)]
pub struct Progress {
    verbosity: Verbosity,
    terminal: Option<MultiProgress>,
}

impl Progress {
    pub fn new(verbosity: Verbosity) -> Self {
        let terminal = terminal::draw_target().map(MultiProgress::with_draw_target);
        Self { verbosity, terminal }
    }

    /// Whether updates would be shown at all.
    pub fn is_shown(&self) -> bool {
        self.terminal.is_some() || self.verbosity == Verbosity::Events
    }

    pub fn track(&self) -> Tracker<'_> {
        Tracker { progress: self, rows: RefCell::new(Some(Vec::new())) }
    }

    pub fn note(&self, text: impl std::fmt::Display) {
        self.above(|| out::note(text));
    }

    /// Takes the live rows out of the way while `write` writes whole lines.
    pub fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.terminal {
            Some(display) => display.suspend(write),
            None => write(),
        }
    }
}

/// One job's rows of the display, which go when this does.
pub struct Tracker<'a> {
    progress: &'a Progress,
    /// `None` once they have been taken away for good.
    rows: RefCell<Option<Vec<ProgressBar>>>,
}

impl Tracker<'_> {
    pub fn show(&self, update: &Update) {
        match update {
            Update::Event(event) => self.show_event(event),
            Update::Job(detail) if self.progress.verbosity == Verbosity::WhyWaiting => {
                self.draw(why_waiting(detail).into_iter().collect());
            }
            Update::Job(detail) => self.draw(rows(detail)),
        }
    }

    /// Writes tasks' output without tearing the display.
    pub fn write(&self, stream: Stream, bytes: &[u8]) -> Result<()> {
        if self.progress.verbosity == Verbosity::WhyWaiting {
            // Untouched output may stop within a line, which a redraw would wipe out.
            self.close();
            return out::write(stream, bytes);
        }
        self.progress.above(|| out::write(stream, bytes))
    }

    fn show_event(&self, event: &Event) {
        let told_otherwise = match event.kind.as_str() {
            "ended" => true,
            "task_started" | "finishing" => self.progress.terminal.is_some(),
            _ => false,
        };
        if self.progress.verbosity == Verbosity::Events && !told_otherwise {
            self.progress.note(event_line(event));
        }
    }

    fn draw(&self, texts: Vec<String>) {
        let mut rows = self.rows.borrow_mut();
        let (Some(display), Some(rows)) = (&self.progress.terminal, rows.as_mut()) else { return };
        for row in rows.drain(texts.len().min(rows.len())..) {
            row.finish_and_clear();
            display.remove(&row);
        }
        while rows.len() < texts.len() {
            let row = match rows.last() {
                Some(above) => display.insert_after(above, new_row("    {wide_msg:.dim}")),
                None => {
                    let row = display.add(new_row("{spinner:.cyan} {wide_msg}"));
                    row.enable_steady_tick(TICK);
                    row
                }
            };
            rows.push(row);
        }
        for (row, text) in rows.iter().zip(texts) {
            row.set_message(text);
        }
    }

    fn close(&self) {
        self.draw(Vec::new());
        self.rows.take();
    }
}

impl Drop for Tracker<'_> {
    fn drop(&mut self) {
        self.close();
    }
}

fn new_row(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    ProgressBar::hidden().with_style(style)
}

fn why_waiting(detail: &JobDetail) -> Option<String> {
    let JobDetail { job, tasks, .. } = detail;
    let mut reasons = [&job.why].into_iter().chain(tasks.iter().map(|task| &task.why));
    let why = reasons.find(|why| why.message.is_some())?;
    if !matches!(job.state, JobState::Pending | JobState::Suspended) {
        return None;
    }
    Some(words::explained(format!("{} is {}", title(job), words::word(job.state)), why))
}

fn rows(detail: &JobDetail) -> Vec<String> {
    if detail.job.state.is_final() {
        return Vec::new();
    }
    if detail.task_count <= 1 && detail.job.state == JobState::Running {
        return vec![job_row(&detail.job)];
    }
    let in_state = |state| detail.tasks.iter().filter(move |task| task.state == state);
    let tasks = in_state(TaskState::Running).chain(in_state(TaskState::Pending));
    let tasks = tasks.take(MOST_TASKS_SHOWN).map(|task| match task.replicas.total {
        1 => task_line(task),
        _ => words::explained(format!("{} {}", task.name, words::tally(&task.replicas)), &task.why),
    });
    [job_row(&detail.job)].into_iter().chain(tasks).collect()
}

fn job_row(job: &Job) -> String {
    match job.state {
        JobState::Running => {
            format!("{} {} {}", title(job), bar(&job.replicas), words::tally(&job.replicas))
        }
        _ => headline(job),
    }
}

fn bar(counts: &Counts) -> String {
    const WIDTH: u64 = 20;
    let ended = counts.total.saturating_sub(counts.pending + counts.running);
    let filled = ended * WIDTH / counts.total.max(1);
    format!("[{:<width$}]", "=".repeat(filled as usize), width = WIDTH as usize)
}
