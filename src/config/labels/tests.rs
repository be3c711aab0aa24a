use super::parse_labels;
use crate::model::Metadata;

#[track_caller]
fn assert_reads(text: &str, expected: &[&str]) {
    let labels = parse_labels(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(labels.names().collect::<Vec<_>>(), expected, "{text}");
}

#[test]
fn every_form_gives_the_same_labels() {
    let forms = [
        "猫\ntraffic light \n\n\n",
        "0 猫\n1\ttraffic light",
        "1: traffic light\n0: 猫",
        "'0': 猫\n'1': traffic light",
        "# ours\n0;猫;;\n1;traffic light;;",
        "\"0\",\"猫\"\n\"1\",\"traffic light\"",
        "猫,0\ntraffic light,1",
        "Colour;Name;ID\nred;猫;0\n;;\nblue;traffic light;1",
        "猫;traffic light;",
        "猫, traffic light",
        "n02123045 猫\nn06874185 traffic light",
        "path: ../x\nnames:\n  0: 猫 # cat\n  1: 'traffic light'\n\ndownload: |\n  x",
        "names:\n- \"\\u732B\"\n- \"traffic light\"\nnc: 2",
        "nc: 2\nnames: ['猫',\n  'traffic light']  # all",
        "names: [猫, traffic light,]",
        "names: {0: 猫, 1: traffic light}",
        "names:\n  '0': 猫\n  '1': traffic light",
        "- 猫\n- traffic light",
        r#"["猫", "traffic light"]"#,
        r#"{"0": ["n02123045", "猫"], "1": ["n06874185", "traffic light"]}"#,
        r#"{"model_type": "detr", "id2label": {"1": "traffic light", "0": "猫"}}"#,
        r#"{"categories": [{"id": 0, "name": "猫"}, {"id": 1, "name": "traffic light"}]}"#,
    ];
    for form in forms {
        assert_reads(form, &["猫", "traffic light"]);
    }
}

#[test]
fn a_table_is_found_under_titles_and_among_comments_and_empty_cells() {
    let forms = [
        "Classes,\n,\nid,name\n0,cat\n1,dog",
        "Name;Our pets;\nSaved 2026-01-05;;\n;;\nName;ID;Colour\ncat;0;red\ndog;1;blue\n;;",
        "Classes,\n,\n0,cat\n1,dog",
        "Our classes\n0 cat\n1 dog",
        "Nr.\tBezeichnung\n0\tcat\n1\tdog",
        "Pets,,\ncat,0,\ndog,1,",
        "sep=;\n\"# saved, by hand\";\nid;name\n0;cat\n# the last;\n1;dog",
        ",Classes,\n,,\n,0,cat\n,1,dog",
        ",name\n0,cat\n1,dog",
        "No,Name,Colour\n0,cat,red\n1,dog,blue",
        "0.0,cat\n1.0e+00,dog",
        "label,class\n0,cat\n1,dog",
        "name,colour\ncat,red\ndog,blue",
        "# id,name\n0,cat\n1,dog",
        "# ours\n\ncat\n# the last\ndog",
        "Classes,\n,\ncat,\ndog,\n,",
        "class_name\ncat\ndog",
        "category_id,name\n1,dog\n0,cat",
        "name,class_index\ndog,1\ncat,0",
        "label,code\ndog,1\ncat,0",
        "name,count,cls\ndog,1,1\ncat,2,0",
        "name,count\ncat,30\ndog,1",
        "id,species,count\n0,cat,10\n1,dog,4",
        "0,cat,red\n1,dog,blue",
        "0,n02123045,cat\n1,n02085620,dog",
        "0 - cat\n1 - dog",
        "0. cat\n1. dog",
        "0) cat\n1) dog",
    ];
    for form in forms {
        assert_reads(form, &["cat", "dog"]);
    }
    assert_reads("Classes,\n,\n1,face", &["", "face"]);
    assert_reads("Nr.;Bezeichnung\n1;cat\n2;dog", &["", "cat", "dog"]);
    assert_reads("name,category_id\nbird,3\ncat,1", &["", "cat", "", "bird"]);
    assert_reads("name,id\n#1 bin,0\n#2,old\nbag,1", &["#1 bin", "bag"]);
    assert_reads("0,tabby, tabby cat\n1,tench, Tinca", &["tabby, tabby cat", "tench, Tinca"]);
    // None of these has a title.
    assert_reads("name\naddress", &["name", "address"]);
    assert_reads("name,0\naddress,1", &["name", "address"]);
    assert_reads("note\ncard\n1 euro\n2 euro", &["note", "card", "1 euro", "2 euro"]);
    assert_reads("#1 bin\n#2 bin", &["#1 bin", "#2 bin"]);
    assert_reads("background\n\nperson", &["background", "", "person"]);
}

#[test]
fn quotes_escapes_and_numbers_are_read_as_their_writers_meant_them() {
    assert_reads(
        "names:\n- 'bin #2'\n- 'men''s'\n- \"caf\\xE9\"\n- no\n- 007",
        &["bin #2", "men's", "café", "no", "007"],
    );
    assert_reads("names: [a, 'b, c']", &["a", "b, c"]);
    assert_reads("0: 'men''s'\n1,\"12\"\" pipe\"", &["men's", "12\" pipe"]);
    assert_reads("20 km/h\n30 km/h", &["20 km/h", "30 km/h"]);
    assert_reads("1;face", &["", "face"]);
    assert_reads("\"1\",\"face\"", &["", "face"]);
    assert_reads("n02123045 tabby, tabby cat", &["tabby, tabby cat"]);
    assert_reads("{\n#\n;\n'", &["{", "#", ";", "'"]);
    assert_reads("[blank]\na\nb", &["[blank]", "a", "b"]);
}

#[test]
fn a_space_at_the_start_of_an_alphabet_is_a_letter() {
    let names = |text| parse_labels(text).unwrap().names().map(String::from).collect::<Vec<_>>();
    assert_eq!(names(" \r\n!\r\nA\r\n"), ["", "!", "A"]);
    assert_eq!(names("\u{3000}\n一\n乙\n🇯🇵\n"), ["", "一", "乙", "🇯🇵"]);
    assert_eq!(names(" \ncat\ndog"), ["cat", "dog"]);
    assert_eq!(names("\nA\nB"), ["A", "B"]);
}

#[test]
fn a_tensorflow_label_map_is_read_by_id() {
    let map = "# COCO\nitem {\n  name: \"/m/01g317\"\n  id: 1\n  display_name: \"person\"\n  \
        keypoints { id: 0 label: 'nose' }\n}\nitem{id:3,name:'caf\\303\\251 {\\'}'}";
    assert_reads(map, &["", "person", "", "café {'}"]);
}

#[test]
fn a_file_that_fits_no_form_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "empty"),
        ("classes = 2\nnames = data/obj.names", "\"classes = 2\" fits none"),
        ("train: images\nnc: 2", "\"train: images\" fits none"),
        ("<?xml version='1.0'?>\n<labels/>", "fits none"),
        ("red;green\nsedan;van", "\"red;green\" fits none"),
        ("O cat\n1 dog\n2 bird", "\"O cat\" fits none"),
        ("#N/A,cat\n1,dog\n2,bird", "\"#N/A,cat\" fits none"),
        (",cat\n1,dog\n2,bird", "\",cat\" fits none"),
        ("0,cat\nl,dog\n2,bird", "\"l,dog\" fits none"),
        ("Classes,\nid,name\n0,cat\nx,dog", "\"x,dog\" lacks an id"),
        ("0 cat\n0 dog", "the id 0 is both \"cat\" and \"dog\""),
        ("names: {0: cat, 0: dog}", "twice"),
        ("names: [cat, dog", "not valid YAML"),
        ("names: data/obj.names", "neither a list"),
        ("item { id: 1 }", "lacks an `id` or a `name`"),
        ("item { id: 1 name: 'cat'", "ends inside an item"),
        ("0 near\n4000000000 far", "beyond the limit"),
        (&format!("names:\n{}x", "- ".repeat(100_000)), "nested"),
    ] {
        let error = parse_labels(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn names_in_metadata_are_python_literals_or_json() {
    let read = |text: &str| Metadata::from_properties(vec![("names".into(), text.into())]);
    for text in [r#"{0: 'a\\b', 2: "dog's, 2"}"#, r"['a\\b', '', 'dog\'s,\x202']", r#"{"2": "dog's, 2", "0": "a\\b"}"#]
    {
        assert_eq!(read(text).names.unwrap(), [r"a\b", "", "dog's, 2"], "{text}");
    }
    for text in ["", "{0: 'cut", "{4000000000: 'far'}"] {
        assert!(read(text).names.is_none() && read(text).names_fault.is_some(), "{text}");
    }
}
