//! Finding where each replica's last lines begin.

use std::collections::{HashMap, VecDeque};

use ganger_engine::log::Frame;
use ganger_spec::TaskIx;

type Replica = (TaskIx, u32);

/// Where the last lines of each replica begin. A replica that is not listed has no other lines.
#[derive(Default)]
pub struct Cuts(HashMap<Replica, LineEnd>);

/// The end of one line in a log: the `nth` newline, counted from 1, of the frame at `offset`.
#[derive(Clone, Copy)]
struct LineEnd {
    offset: u64,
    nth: u64,
}

impl Cuts {
    pub fn replicas(&self) -> u64 {
        self.0.len() as u64
    }

    /// The offset of the first frame that any cut is in.
    pub fn earliest(&self) -> Option<u64> {
        self.0.values().map(|cut| cut.offset).min()
    }

    /// What is left of a frame after its replica's cut, if anything is.
    pub fn apply(&self, mut frame: Frame) -> Option<Frame> {
        let Some(cut) = self.0.get(&(frame.task, frame.index)) else { return Some(frame) };
        if frame.offset > cut.offset {
            return Some(frame);
        }
        if frame.offset < cut.offset {
            return None;
        }
        let lines = frame.bytes.split_inclusive(|byte| *byte == b'\n');
        let length: usize = lines.take(cut.nth as usize).map(<[u8]>::len).sum();
        frame.bytes.drain(..length);
        (!frame.bytes.is_empty()).then_some(frame)
    }
}

/// A search for [`Cuts`], which is given the frames of a log's end in order. It keeps no output,
/// only where the last lines end.
pub struct Search {
    lines: u64,
    replicas: HashMap<Replica, LastFrames>,
}

/// The frames in which a replica's last lines end.
#[derive(Default)]
struct LastFrames {
    /// The last newline of each frame, oldest first.
    ends: VecDeque<LineEnd>,
    newlines: u64,
    has_open_line: bool,
}

impl Search {
    /// `lines` must be at least 1.
    pub fn new(lines: u32) -> Self {
        Self { lines: lines.into(), replicas: HashMap::new() }
    }

    pub fn add(&mut self, frame: &Frame) {
        let last = self.replicas.entry((frame.task, frame.index)).or_default();
        last.has_open_line = !frame.bytes.ends_with(b"\n");
        let newlines = frame.bytes.iter().filter(|byte| **byte == b'\n').count() as u64;
        if newlines > 0 {
            last.ends.push_back(LineEnd { offset: frame.offset, nth: newlines });
            last.newlines += newlines;
        }
        while let Some(oldest) = last.ends.front()
            && last.newlines - oldest.nth > self.lines
        {
            last.newlines -= oldest.nth;
            last.ends.pop_front();
        }
    }

    pub fn finish(self) -> Cuts {
        let all = self.replicas.into_iter();
        Cuts(all.filter_map(|(replica, last)| Some((replica, last.cut(self.lines)?))).collect())
    }
}

impl LastFrames {
    /// The end of the line before the last `lines`, if there is one.
    fn cut(self, lines: u64) -> Option<LineEnd> {
        let mut surplus = (self.newlines + u64::from(self.has_open_line)).checked_sub(lines)?;
        for end in self.ends {
            if (1..=end.nth).contains(&surplus) {
                return Some(LineEnd { nth: surplus, ..end });
            }
            surplus = surplus.checked_sub(end.nth)?;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use ganger_engine::log::Stream;

    use super::*;

    fn frame((offset, bytes): (u64, &[u8])) -> Frame {
        Frame {
            task: TaskIx(0),
            index: 0,
            attempt: 1,
            stream: Stream::Stdout,
            at: None,
            offset,
            next: offset + 1,
            bytes: bytes.into(),
        }
    }

    #[test]
    fn the_last_lines_are_the_same_however_the_output_is_cut_into_frames() {
        for text in ["a\nbb\n\nccc\nd\n", "a\nbb\n\nccc\nd", "\n\n", "abc"] {
            let all: Vec<_> = text.split_inclusive('\n').collect();
            for size in 1..=text.len() {
                let frames = || (0..).zip(text.as_bytes().chunks(size)).map(frame);
                for lines in 1..7 {
                    let mut search = Search::new(lines);
                    for frame in frames() {
                        search.add(&frame);
                    }
                    let cuts = search.finish();
                    let left = frames().filter_map(|frame| cuts.apply(frame));
                    assert_eq!(
                        String::from_utf8(left.flat_map(|frame| frame.bytes).collect()).unwrap(),
                        all[all.len().saturating_sub(lines as usize)..].concat(),
                        "{lines} lines of {text:?} in frames of {size}"
                    );
                }
            }
        }
    }
}
