//! Pins the format of a backup file.

#[test]
fn backup_file_keeps_its_format() {
    let expected =
        r#"{"porthole_databases":{"directory":{"format":2,"tables":{"accounts":[["owner",1,null]]}}}}"#;
    let backup: super::Backup = serde_json::from_str(expected).unwrap();
    assert_eq!(serde_json::to_string(&backup).unwrap(), expected);
}
