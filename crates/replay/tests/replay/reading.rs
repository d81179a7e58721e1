use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use ganger_core::Time;
use ganger_replay::Trace;
use ganger_spec::Span;

use crate::line;

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace, String> {
    Trace::read(bytes.as_ref()).map_err(|error| error.to_string())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let lines = [line([0, 5, 1, 60, 1]), line([9, 5, 2, 60, 2])];
    let text = lines.concat();
    let clean = read(&text).unwrap();
    assert_eq!(clean.jobs.len(), 2);
    for bytes in [
        format!("\u{feff}; Note\r\n\r\n{}", text.replace('\n', "\r\n")).into_bytes(),
        text.replace(' ', "\t ").replace('\n', " ; note\n").trim_end().into(),
        [b"; Link\xf6ping\n", text.as_bytes()].concat(),
        [lines[1].as_bytes(), lines[0].as_bytes()].concat(),
        gzip(&text),
        lines.map(|line| gzip(&line)).concat(),
    ] {
        assert_eq!(read(bytes).unwrap(), clean);
    }
}

#[test]
fn what_is_unknown_falls_back_or_leaves_the_job_out() {
    let trace = read(
        "1 1.5 0 90 4 -1 -1 -1 60 -1 1 -1 -1 -1 -1 -1 -1 -1
         2 2   0 90 4 -1 -1  8 -1 -1 1  7 -1 -1 -1 -1 -1 -1
         3 3   0 -1 4 -1 -1  4 60 -1 1  7 -1 -1 -1 -1 -1 -1
         4 4   0 90 0 -1 -1 -1 60 -1 1  7 -1 -1 -1 -1 -1 -1",
    );
    let Trace { jobs, incomplete } = trace.unwrap();
    let facts = jobs.iter().map(|job| (job.cpus.get(), job.run_time, job.limit, job.user));
    let minute = Span::secs(60);
    let expected = [(4, minute, Some(minute), None), (8, Span::secs(90), None, Some(7))];
    assert_eq!(facts.collect::<Vec<_>>(), expected);
    assert_eq!((jobs[0].submitted, incomplete), (Time(1_500_000), 2));
}

#[test]
fn an_error_names_its_line_and_cause() {
    let good = line([0, 77, 1, 60, 1]);
    for (text, expected) in [
        (format!("; Note\n{good}1 2 3"), "line 3: a job in the Standard Workload Format has 18"),
        (good.replace("77", "soon"), "line 1: field 4 (run time) is not a number: `soon`"),
        (good.replace("77", "NaN"), "line 1: field 4 (run time) is not a number"),
        (good.replace("60", "1e30"), "line 1: field 9 (time limit) is more than 100 years"),
        ("0".repeat(1 << 20), "line 1: it is too long"),
        ("; Note\n".into(), "it lists no jobs"),
        (String::new(), "it lists no jobs"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let whole = gzip(&good);
    assert!(read(&whole[..whole.len() - 4]).unwrap_err().starts_with("cannot read it"));
}
