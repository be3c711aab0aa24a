//! Erases what was deleted without `secure_delete`: the free pages, and the unused parts of the pages of tables.
//!
//! SQLite does that only in `VACUUM`, which needs twice the file's size and holds the file until it is done. So this
//! writes to the file itself, as laid out in <https://sqlite.org/fileformat.html>. It only ever zeroes bytes that SQLite
//! does not read, so it needs no journal and no room, and a crash does no harm.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::PAGE_BYTES;

const PAGE: usize = PAGE_BYTES as usize;
/// A file with `auto_vacuum` has a pointer map on its second page, and after every so many pages that the last one maps.
const FIRST_MAP: u64 = 2;
const MAP_ENTRY_BYTES: usize = 5;
const PAGES_PER_MAP: u64 = PAGE_BYTES / MAP_ENTRY_BYTES as u64;
/// These are the types that a pointer map gives to the pages of b-trees.
const ROOT_PAGE: u8 = 1;
const CHILD_PAGE: u8 = 5;
/// These are the types that the pages of tables begin with.
const TABLE_INTERIOR: u8 = 5;
const TABLE_LEAF: u8 = 13;

type Page = [u8; PAGE];

/// Erases one part, of about 3 MiB. Returns whether another follows. No transaction may be writing meanwhile.
pub fn erase_part(file: &File, part: u64) -> io::Result<bool> {
    let header = read(file, 1)?;
    let has_known_layout = u16_at(&header, 16) == PAGE && header[20] == 0 && u32_at(&header, 52) != 0;
    let page_count = u32_at(&header, 28);
    let map_number = FIRST_MAP + part * (PAGES_PER_MAP + 1);
    if !has_known_layout || map_number >= page_count {
        return Ok(false);
    }
    let numbers = map_number + 1..(map_number + PAGES_PER_MAP).min(page_count) + 1;
    let map = read(file, map_number)?;
    for (number, entry) in numbers.clone().zip(map.chunks(MAP_ENTRY_BYTES)) {
        if matches!(entry[0], ROOT_PAGE | CHILD_PAGE) {
            change(file, number, erase_between_cells)?;
        }
    }
    erase_free_pages(file, &header, &numbers)?;
    file.sync_data()?;
    Ok(numbers.end < page_count)
}

/// The free pages are listed on trunk pages, which form a chain and are free themselves.
fn erase_free_pages(file: &File, header: &Page, numbers: &Range<u64>) -> io::Result<()> {
    let mut trunk_number = u32_at(header, 32);
    // The count of free pages ends a chain that damage has made into a circle.
    for _ in 0..u32_at(header, 36) {
        if trunk_number == 0 {
            break;
        }
        let trunk = read(file, trunk_number)?;
        let list_end = (8 + 4 * u32_at(&trunk, 4)).min(PAGE_BYTES) as usize;
        for leaf_number in (8..list_end).step_by(4).map(|offset| u32_at(&trunk, offset)) {
            if numbers.contains(&leaf_number) {
                change(file, leaf_number, |page| page.fill(0))?;
            }
        }
        if numbers.contains(&trunk_number) {
            change(file, trunk_number, |page| page[list_end..].fill(0))?;
        }
        trunk_number = u32_at(&trunk, 0);
    }
    Ok(())
}

/// A page has a gap between its cell pointers and its cells, and a chain of free blocks among the cells.
fn erase_between_cells(page: &mut Page) {
    let header_bytes = match page[0] {
        TABLE_INTERIOR => 12,
        TABLE_LEAF => 8,
        _ => return,
    };
    let cells_start = u16_at(page, 5);
    let gap = header_bytes + 2 * u16_at(page, 3)..cells_start;
    let Some(gap) = page.get_mut(gap) else { return };
    gap.fill(0);
    let mut block = u16_at(page, 1);
    let mut last_end = cells_start;
    while block >= last_end && block + 4 <= PAGE {
        last_end = block + u16_at(page, block + 2);
        let Some(unused) = page.get_mut(block + 4..last_end) else { return };
        unused.fill(0);
        block = u16_at(page, block);
    }
}

fn read(file: &File, number: u64) -> io::Result<Page> {
    let mut page = [0; PAGE];
    file.read_exact_at(&mut page, (number - 1) * PAGE_BYTES)?;
    Ok(page)
}

fn change(file: &File, number: u64, edit: impl FnOnce(&mut Page)) -> io::Result<()> {
    let before = read(file, number)?;
    let mut page = before;
    edit(&mut page);
    if page == before { Ok(()) } else { file.write_all_at(&page, (number - 1) * PAGE_BYTES) }
}

fn u16_at(page: &Page, offset: usize) -> usize {
    u16::from_be_bytes([page[offset], page[offset + 1]]).into()
}

fn u32_at(page: &Page, offset: usize) -> u64 {
    u32::from_be_bytes([page[offset], page[offset + 1], page[offset + 2], page[offset + 3]]).into()
}

#[test]
fn nothing_of_a_deleted_row_is_left_and_every_other_row_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let (database, file) = super::DatabaseFile::open(&path).unwrap();
    let setup = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA secure_delete = OFF; CREATE TABLE rows (text); BEGIN";
    database.execute_batch(setup).unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..3000 {
        let word = random.choice(["kept", "gone"]).unwrap();
        let max_words = random.choice([20, 200, 3000]).unwrap();
        database.execute("INSERT INTO rows VALUES (?)", [word.repeat(random.usize(2..max_words))]).unwrap();
    }
    database.execute_batch("COMMIT; DELETE FROM rows WHERE text LIKE 'gone%'").unwrap();
    let rows = || -> Vec<String> {
        let mut query = database.prepare("SELECT text FROM rows").unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let has_traces = || String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("gonegone");
    let before = rows();
    assert!(has_traces());

    let mut part = 0;
    while file.erase_unused(&database, part).unwrap() {
        part += 1;
    }
    assert!(part > 0 && rows() == before);
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    database.execute("UPDATE rows SET text = upper(text)", []).unwrap();
    assert!(!has_traces());
}
