//! Files as people really have them.

use super::{gzip, replay};

const ACCESS: &str = r#"192.0.2.1 - - [01/Jan/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl""#;

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for (table, lines) in [
        (&b"time,ip\n1,a\n1,a"[..], [2, 3]),
        (b"\xef\xbb\xbf\"TIME\";\"Ip\"\r\n\"1\";\"a\"\r\n;\r\n\r\n1,0; a \r\n", [2, 5]),
        (b"Requests, by time\nDate\t2026-01-01\n\nip\tnote\tTimestamp\t\na\t\xe9\t1\na\t\t1\t\n", [5, 6]),
        (b"time|ip\r1|a\rtime|ip\r1|a\r", [2, 4]),
        (b"time,note,ip\n1,\"two\n\nlines, \"\"quoted\"\"\",a\n1,,a\n", [2, 5]),
        (b"time, \"ip\"\n1, \"a\"\n1, a\n", [2, 3]),
        (b"Date\ntime;ip;path\n1;a;/?fields=id,date,name,size\n1;a;/\n", [3, 4]),
    ] {
        assert_eq!(replay(table).each("line"), lines);
        assert_eq!(replay(table).each("remaining"), [99, 98]);
        assert_eq!(replay(table).summary()["skipped"], 0);
    }
}

#[test]
fn a_repeated_column_gets_a_warning_if_it_is_read() {
    replay("time,ip,ip\n1,a,b").warns("several columns `ip`");
    assert_eq!(replay("time,ip,x,x\n1767268800,a,b,c").summary()["warnings"], serde_json::json!([]));
}

#[test]
fn stray_bytes_cost_no_line() {
    let access =
        [b"\xef\xbb\xbf", ACCESS.trim_end_matches('"').as_bytes(), b"\xff\"\r\n\r\n", ACCESS.as_bytes()];
    assert_eq!(replay(access.concat()).each("remaining"), [99, 98]);
    assert_eq!(replay(b"{\"time\":1,\"ip\":\"a\",\"note\":\"\xff\"},").each("remaining"), [99]);
}

#[test]
fn a_broken_line_is_skipped_by_number_and_shows_no_secret() {
    let secret = "sk-live-0123456789abcdef";
    let json = r#"{"time":1,"ip":"a"}"#;
    for (first, good, broken) in [
        (ACCESS, ACCESS, format!("{} {secret}", ACCESS.trim_end_matches('"'))),
        (ACCESS, ACCESS, ACCESS.replace("01/Jan/2026:12:00:00 +0000", secret)),
        (ACCESS, ACCESS, "x".repeat(3 << 20)),
        (json, json, format!("\"{secret}\"")),
        (json, json, format!(r#"{{"time":1,"cost":"{secret}"}}"#)),
        (json, json, format!(r#"{{"time":{}"#, "[".repeat(100_000))),
        ("time,ip", "1,a", format!("{secret},a")),
        ("time,ip", "1,a", format!("1,\"{secret}")),
        ("time,ip", "1,a", format!("1,a,{secret}")),
        ("time,ip", "1,a", ",x".repeat(10_000)),
        ("time,ip", "1,a", "x\",\"".into()),
    ] {
        let replay = replay([first, good, &broken, good, good].join("\n"));
        let summary = replay.summary();
        assert_eq!([&summary["skipped"], &summary["first_skipped"][0]["line"]], [1, 3], "{summary}");
        assert!(!summary.to_string().contains("0123456789"), "{summary}");
        assert!(replay.each("line").ends_with(&[2.into(), 4.into(), 5.into()]));
    }
}

#[test]
fn a_file_with_nothing_readable_is_an_error_that_names_the_cause() {
    let packed = gzip(ACCESS);
    for (log, cause) in [
        (&b"\n"[..], "empty"),
        (b"time,ip\n", "only a header"),
        (b"when,ip\n1,a\n", "--map time=COLUMN"),
        (b"{\"when\":1}\n", "--map time=FIELD"),
        (b"[{\"time\":1}]", "JSON array"),
        (b"\xff\xfet\0i\0m\0e\0", "not UTF-8"),
        (b"\x28\xb5\x2f\xfd\x04\0\0", "other than gzip"),
        (&packed[..packed.len() - 9], "cannot read 0.log"),
    ] {
        replay(log).fails(1, cause);
    }
    replay(ACCESS).and("prose").fails(1, "1.log");
    replay(ACCESS).with("--format", "jsonl").fails(1, "line 1: not");
}
