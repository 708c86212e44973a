//! Lines and files are merged by time.

use super::{gzip, replay};

fn log(seconds: &[u64]) -> String {
    seconds.iter().map(|time| format!("{{\"time\":{time},\"ip\":\"a\"}}\n")).collect()
}

#[test]
fn lines_are_sorted_and_equal_times_keep_their_order() {
    assert_eq!(replay(log(&[9, 5, 9, 5, 1, 5])).each("line"), [5, 2, 4, 6, 1, 3]);
}

#[test]
fn a_line_beyond_the_window_counts_at_the_time_reached() {
    let far_apart = || replay(log(&[100, 500, 50]));
    assert_eq!(far_apart().each("time_ms"), [100_000, 100_000, 500_000]);
    far_apart().warns("--reorder");
    assert_eq!(far_apart().with("--reorder", "10min").each("line"), [3, 1, 2]);
}

#[test]
fn one_wrong_date_does_not_stop_the_sorting() {
    assert_eq!(replay(log(&[1, 4_000_000_000, 9, 7, 8])).each("line"), [1, 4, 5, 3, 2]);
}

#[test]
fn files_of_any_format_merge_the_same_in_any_order() {
    let (old, new, other) = (gzip(&log(&[1, 1000, 2000])), log(&[2000, 3000]), "time,ip\n\n\n1500,a\n");
    for replay in [replay(&old).and(&new).and(other).and(""), replay(other).and("").and(&new).and(&old)] {
        assert_eq!(replay.each("line"), [1, 2, 4, 3, 1, 2]);
    }
}

#[test]
fn standard_input_can_be_joined_gzip_files() {
    let mut replay = replay([gzip(&log(&[2])), gzip(&log(&[1]))].concat());
    replay.args = vec!["-".into()];
    assert_eq!(replay.each("line"), [2, 1]);
}

#[test]
fn a_decision_names_its_file_by_its_place_among_the_arguments() {
    assert_eq!(replay("").and(log(&[2])).and(log(&[1])).each("file"), [3, 2]);
}
