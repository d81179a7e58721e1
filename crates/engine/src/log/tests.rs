use std::{io::Write, iter, time::Instant};

use ganger_spec::Bytes;
use tempfile::{NamedTempFile, TempDir};

use super::{attachment::RECONNECT_TIMEOUT, *};

fn source(index: u32) -> Source {
    Source { task: TaskIx(0), index, attempt: 1 }
}

fn frame(index: u32, text: &str) -> Vec<u8> {
    format::encode(source(index), Stream::Stdout, Date(7), text.as_bytes())
}

fn log_of(parts: &[&[u8]]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(&parts.concat()).unwrap();
    file
}

/// The frames of replica 0, up to the present end.
fn texts(reader: &mut Reader, complete: bool) -> Vec<String> {
    iter::from_fn(|| reader.read(|_, index, _| index == 0, complete).unwrap())
        .map(|frame| String::from_utf8(frame.bytes).unwrap())
        .collect()
}

#[test]
fn a_frame_torn_at_any_byte_hides_no_other() {
    for index in [0, 1] {
        let torn = frame(index, &"x".repeat(200));
        for cut in 0..torn.len() {
            let log = log_of(&[&frame(0, "a"), &torn[..cut], &frame(0, "b"), &frame(0, "c")]);
            let mut reader = Reader::open(&log, 0).unwrap();
            assert_eq!(texts(&mut reader, true), ["a", "b", "c"], "cut at {cut}");
        }
    }
}

#[test]
fn a_follower_waits_for_a_frame_that_is_being_written() {
    let mut log = log_of(&[]);
    let mut reader = Reader::open(&log, 0).unwrap();
    let mut seen = Vec::new();
    for byte in [b"junk".to_vec(), frame(0, "a"), frame(1, "other"), frame(0, "b")].concat() {
        log.write_all(&[byte]).unwrap();
        seen.extend(texts(&mut reader, false));
    }
    assert_eq!(seen, ["a", "b"]);
    assert_eq!(reader.offset(), length(log.path()));
}

#[test]
fn a_frame_has_its_date_unless_the_first_release_wrote_it() {
    let words = [3, 0, 0, 1, Stream::Stderr as u32, crc32fast::hash(b"old")];
    let header = [&format::MAGIC[..], words.map(u32::to_le_bytes).as_flattened()].concat();
    let crc = crc32fast::hash(&header).to_le_bytes();
    let log = log_of(&[&header, &crc, b"old", &crc, &frame(0, "new")]);
    let mut reader = Reader::open(&log, 0).unwrap();
    let frames = iter::from_fn(|| reader.read(|_, _, _| true, true).unwrap());
    assert_eq!(
        Vec::from_iter(frames.map(|frame| (frame.stream, frame.at, frame.bytes))),
        [(Stream::Stderr, None, b"old".to_vec()), (Stream::Stdout, Some(Date(7)), b"new".to_vec())]
    );
}

#[test]
fn a_damaged_payload_is_left_out() {
    let mut damaged = frame(0, "damaged");
    damaged[format::HEADER] ^= 1;
    let log = log_of(&[&damaged, &frame(0, "sound")]);
    assert_eq!(texts(&mut Reader::open(&log, 0).unwrap(), false), ["sound"]);
}

#[test]
fn reading_keeps_within_its_bounds() {
    let large = frame(0, &"x".repeat(MAX_PAYLOAD));
    let log = log_of(&[&large, &frame(0, "a"), &frame(0, "b")]);
    let mut reader = Reader::open(&log, 1).unwrap();
    reader.stop_at((large.len() + frame(0, "a").len()) as u64);
    assert_eq!(texts(&mut reader, true), ["a"]);
    assert!(texts(&mut Reader::open(&log, u64::MAX).unwrap(), true).is_empty());
}

#[test]
fn the_tail_holds_the_last_eight_kilobytes() {
    let log = log_of(&[&frame(1, "earlier")]);
    let start = length(log.path());
    let mut writer = Writer::new(log.path().into(), source(0), Limit::of(None, None));
    for _ in 0..100 {
        writer.append(Stream::Stderr, &[b'x'; 1024]).unwrap();
    }
    assert_eq!(writer.span(), [start, length(log.path())]);
    assert_eq!(texts(&mut Reader::open(&log, writer.tail()).unwrap(), true).len(), 8);
}

const MIB: u64 = Bytes::MIB.0;

/// A log with a limit of 1 MiB, in a folder of its own.
struct LimitedLog {
    path: PathBuf,
    _folder: TempDir,
}

impl LimitedLog {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = path(&folder, JobId(1));
        File::create(&path).unwrap();
        Self { path, _folder: folder }
    }

    fn writer(&self, index: u32) -> Writer {
        Writer::new(self.path.clone(), source(index), Limit::Fixed(Bytes::MIB))
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.path, 0).unwrap()
    }

    fn texts_of(&self, replica: u32) -> Vec<String> {
        let mut reader = self.reader();
        iter::from_fn(|| reader.read(|_, index, _| index == replica, true).unwrap())
            .map(|frame| String::from_utf8(frame.bytes).unwrap())
            .collect()
    }

    fn size_on_disk(&self) -> u64 {
        ganger_linux::disk::allocated(&fs::metadata(&self.path).unwrap())
    }
}

fn long_lines(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:10000}")).collect()
}

/// Checks that `seen` is the start of `lines`, one notice, and their end. Returns the two lengths.
#[track_caller]
fn assert_one_gap(seen: &[String], lines: &[String]) -> (usize, usize) {
    let parts: Vec<_> = seen.split(|text| text.contains("was dropped")).collect();
    let [start, end] = parts[..] else { panic!("{} notices", parts.len() - 1) };
    assert!(lines.starts_with(start) && lines.ends_with(end));
    (start.len(), end.len())
}

#[test]
fn a_log_over_its_limit_keeps_its_start_and_its_end_and_marks_the_gap() {
    let log = LimitedLog::new();
    let (mut writer, mut follower, lines) = (log.writer(0), log.reader(), long_lines(4000));
    for line in &lines {
        writer.append(Stream::Stdout, line.as_bytes()).unwrap();
        assert_eq!(texts(&mut follower, false), [line.as_str()]);
        assert!(!writer.must_wait() && log.size_on_disk() < MIB * 11 / 8);
    }
    let (start, end) = assert_one_gap(&log.texts_of(0), &lines);
    assert!(start >= 5 && (104..130).contains(&end), "{start} and {end} frames");
}

#[test]
fn a_quiet_replica_loses_nothing_to_noisy_ones() {
    let log = LimitedLog::new();
    let (mut quiet, mut noisy) = (log.writer(0), [1, 2, 3].map(|index| log.writer(index)));
    let (mut said, lines) = (Vec::new(), long_lines(1000));
    for (number, line) in lines.iter().enumerate() {
        for writer in &mut noisy {
            writer.append(Stream::Stdout, line.as_bytes()).unwrap();
        }
        if number % 20 == 0 {
            said.push(format!("step {number}"));
            quiet.append(Stream::Stdout, said.last().unwrap().as_bytes()).unwrap();
        }
    }
    assert_eq!(log.texts_of(0), said);
    for replica in 1..=3 {
        let (start, end) = assert_one_gap(&log.texts_of(replica), &lines);
        assert!(start > 0 && end > 30, "{start} and {end} frames");
    }
    assert!(log.size_on_disk() < MIB * 7 / 4, "{}", log.size_on_disk());
}

#[test]
fn very_many_replicas_keep_to_the_limit_and_each_learns_of_its_loss() {
    let log = LimitedLog::new();
    let line = "x".repeat(2000);
    let mut spans = Vec::new();
    for index in 0..4000 {
        let mut writer = log.writer(index);
        writer.append(Stream::Stdout, line.as_bytes()).unwrap();
        spans.push(writer.span());
    }
    assert!(log.size_on_disk() < MIB * 7 / 4, "{}", log.size_on_disk());
    let only = |replica: u32| {
        let [from, to] = spans[replica as usize];
        let mut reader = Reader::open(&log.path, from).unwrap();
        reader.stop_at(to);
        let frame = reader.read(|_, index, _| index == replica, true).unwrap();
        String::from_utf8(frame.or_else(|| reader.last_notice(source(replica))).unwrap().bytes)
            .unwrap()
    };
    assert_eq!([only(0), only(3999)], [line.clone(), line]);
    for replica in [1000, 3000] {
        assert!(only(replica).contains("was dropped"));
    }
}

#[test]
fn a_hole_of_which_there_is_no_record_is_marked_too() {
    let log = log_of(&[&[0; 10_000], &frame(0, "torn")[10..], &frame(0, "kept")]);
    let seen = texts(&mut Reader::open(&log, 0).unwrap(), true);
    assert!(seen.len() == 2 && seen[0].contains("was dropped") && seen[1] == "kept", "{seen:?}");
}

#[test]
fn a_writer_waits_for_an_attached_reader_which_so_misses_nothing() {
    let log = LimitedLog::new();
    Attachment::expect(&log.path, &[]).unwrap();
    let attachment = Attachment::connect(&log.path).unwrap();
    let (mut writer, mut reader, lines) = (log.writer(0), log.reader(), long_lines(1000));
    let (mut seen, mut waits) = (Vec::new(), 0);
    for line in &lines {
        writer.append(Stream::Stdout, line.as_bytes()).unwrap();
        if writer.must_wait() {
            waits += 1;
            writer.keep_to_limit(Instant::now() + 100 * RECONNECT_TIMEOUT);
            assert!(writer.must_wait() && log.size_on_disk() < MIB * 11 / 8);
            seen.extend(texts(&mut reader, false));
            attachment.advance(reader.offset());
            writer.keep_to_limit(Instant::now());
            assert!(!writer.must_wait());
        }
    }
    seen.extend(texts(&mut reader, true));
    assert!(waits > 5 && seen == lines);
}

#[test]
fn a_reader_that_has_gone_holds_a_writer_back_only_for_a_while() {
    let log = LimitedLog::new();
    Attachment::expect(&log.path, &[]).unwrap();
    let mut writer = log.writer(0);
    for line in long_lines(200) {
        writer.append(Stream::Stdout, line.as_bytes()).unwrap();
    }
    assert!(writer.must_wait());
    writer.keep_to_limit(Instant::now() + RECONNECT_TIMEOUT);
    assert!(!writer.must_wait() && log.size_on_disk() < MIB * 11 / 8);
    assert!(Attachment::connect(&log.path).is_none());
}
