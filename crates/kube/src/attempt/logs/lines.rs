//! A container's output, put together from streams of timed lines. It does no IO.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

const LONGEST_STAMP: usize = 40;
/// Lines within this many nanoseconds share a time in the log, where each time costs a frame.
const LONGEST_BURST: u128 = 10_000_000;
const GAP: &str = "ganger: some output may be missing here, as its node no longer had it in time\n";

/// Parses a line's time stamp. All times here are in Unix nanoseconds.
pub fn time_of(stamp: &[u8]) -> Option<i128> {
    Some(str::from_utf8(stamp).ok()?.parse::<Timestamp>().ok()?.as_nanosecond())
}

/// Lines that were written at about one time.
pub struct Burst {
    /// The time of the first.
    pub time: i128,
    pub bytes: Vec<u8>,
}

/// Takes the time off each line, drops the lines that were copied before, and marks gaps.
#[derive(Default)]
pub struct Lines {
    kept: Vec<Burst>,
    last: Option<i128>,
    is_mid_line: bool,
    /// Lines that are known to exist. To pass one without meeting it is to have missed something.
    expected: BTreeSet<i128>,
    /// The stream's lines up to this time are dropped, until one is later.
    known_until: Option<i128>,
    /// The part of a time stamp that has been read, while the stream is at the start of a line.
    stamp: Option<Vec<u8>>,
    /// The current line is being kept.
    is_wanted: bool,
    /// The stream has a line without a time: the kubelet's own, as when the container is removed.
    pub has_kubelet_error: bool,
}

impl Lines {
    pub fn after(last: Option<i128>) -> Self {
        Self { last, ..Self::default() }
    }

    pub fn last(&self) -> Option<i128> {
        self.last
    }

    /// Returns the time of the last line, which the stream has to repeat if it `must_overlap`.
    pub fn begin_stream(&mut self, must_overlap: bool) -> Option<i128> {
        self.known_until = self.last;
        self.stamp = Some(Vec::new());
        self.has_kubelet_error = false;
        if must_overlap && let Some(last) = self.last {
            self.expected.insert(last);
        }
        self.last
    }

    pub fn expect(&mut self, line: i128) {
        if self.last < Some(line) {
            self.expected.insert(line);
        }
    }

    pub fn expects_more(&self) -> bool {
        !self.expected.is_empty()
    }

    pub fn mark_gap(&mut self) {
        self.expected.clear();
        self.write_gap();
    }

    fn write_gap(&mut self) {
        if self.is_mid_line {
            self.keep(b"\n");
            self.is_mid_line = false;
        }
        self.keep(GAP.as_bytes());
    }

    /// Keeps bytes under the time of the last line.
    fn keep(&mut self, bytes: &[u8]) {
        let time = self.last.unwrap_or_else(|| Timestamp::now().as_nanosecond());
        match self.kept.last_mut() {
            Some(burst) if burst.time.abs_diff(time) < LONGEST_BURST => {
                burst.bytes.extend_from_slice(bytes);
            }
            _ => self.kept.push(Burst { time, bytes: bytes.into() }),
        }
    }

    /// What has gathered, and the time of its last line.
    pub fn take(&mut self) -> (Vec<Burst>, Option<i128>) {
        (std::mem::take(&mut self.kept), self.last)
    }

    pub fn add(&mut self, chunk: &[u8]) {
        for mut piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if let Some(mut stamp) = self.stamp.take() {
                let space = piece.iter().position(|byte| *byte == b' ');
                stamp.extend(piece.iter().take(space.unwrap_or(LONGEST_STAMP).min(LONGEST_STAMP)));
                piece = space.map_or(&[], |space| &piece[space + 1..]);
                self.is_wanted = space.is_some() && self.begin_line(&stamp);
                if space.is_none() && stamp.len() < LONGEST_STAMP {
                    self.stamp = Some(stamp);
                }
            }
            if self.is_wanted {
                self.keep(piece);
                self.is_mid_line = !ends_line;
            }
            if ends_line {
                self.stamp = Some(Vec::new());
            }
        }
    }

    /// Returns whether the line with this time stamp is to be kept.
    fn begin_line(&mut self, stamp: &[u8]) -> bool {
        let Some(time) = time_of(stamp) else {
            self.has_kubelet_error = true;
            return false;
        };
        if self.expected.first().is_some_and(|first| *first < time) {
            self.write_gap();
        }
        self.expected.retain(|line| *line > time);
        let is_new = self.known_until < Some(time);
        if is_new {
            self.known_until = None;
            self.last = self.last.max(Some(time));
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i128 = 1_000_000_000;

    fn text(lines: &mut Lines) -> String {
        String::from_utf8(lines.take().0.into_iter().flat_map(|burst| burst.bytes).collect())
            .unwrap()
    }

    fn add(lines: &mut Lines, seconds: &[u32]) {
        for second in seconds {
            lines.add(format!("1970-01-01T00:00:0{second}Z {second}\n").as_bytes());
        }
    }

    #[test]
    fn times_are_taken_off_however_the_stream_is_cut() {
        let stream =
            b"1970-01-01T00:00:01.000000005Z old\n1970-01-01T00:00:02Z a b\nunable to retrieve\n\
                       1970-01-01T00:00:01Z \n1970-01-01T00:00:03Z no end";
        for size in 1..stream.len() {
            let mut lines = Lines::after(Some(SECOND + 5));
            lines.begin_stream(true);
            for chunk in stream.chunks(size) {
                lines.add(chunk);
            }
            assert_eq!(text(&mut lines), "a b\n\nno end", "in chunks of {size}");
            assert_eq!((lines.last, lines.has_kubelet_error), (Some(3 * SECOND), true));
        }
    }

    #[test]
    fn lines_that_are_copied_late_keep_their_own_times() {
        let mut lines = Lines::default();
        lines.begin_stream(false);
        add(&mut lines, &[2, 2, 5]);
        let bursts = lines.take().0.into_iter().map(|burst| (burst.time / SECOND, burst.bytes));
        assert_eq!(Vec::from_iter(bursts), [(2, b"2\n2\n".to_vec()), (5, b"5\n".to_vec())]);
    }

    #[test]
    fn a_stream_that_passes_over_a_known_line_has_a_gap() {
        let mut lines = Lines::after(Some(SECOND));
        lines.begin_stream(true);
        add(&mut lines, &[2, 3]);
        assert_eq!(text(&mut lines), format!("{GAP}2\n3\n"));

        for second in [2, 4, 5, 8] {
            lines.expect(second * SECOND);
        }
        add(&mut lines, &[4, 6, 7]);
        assert_eq!(text(&mut lines), format!("4\n{GAP}6\n7\n"));
        assert!(lines.expects_more());
    }
}
