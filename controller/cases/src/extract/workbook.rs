//! An `.xlsx` workbook as the CSV that its sheets would be saved as.

use std::io::{self, Cursor, Read};

use calamine::{Data, Reader, SheetVisible, Xlsx};

/// Each sheet that shows, by its name. `most` limits their text in all.
pub(super) fn sheets(bytes: &[u8], most: usize) -> Result<Vec<(String, String)>, String> {
    check_size(bytes, most.saturating_mul(MARKUP))?;
    let unread = |error: calamine::XlsxError| format!("it is not an .xlsx workbook that can be read: {error}");
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(unread)?;
    let shown = workbook.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let (mut sheets, mut room) = (Vec::new(), most);
    for name in shown.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        // A chart has no cells. The others are taken one by one, since two that are far apart would make a vast table.
        let merged = workbook.merge_cells_by_sheet_name(&name).unwrap_or_default();
        let Ok(mut cells) = workbook.worksheet_cells_reader(&name) else { continue };
        let mut rows = Vec::<Vec<String>>::new();
        while let Some(cell) = cells.next_cell().map_err(unread)? {
            let text = match Data::from(cell.get_value().clone()) {
                // Its number is no value that anyone wrote, and the table's rules refuse this.
                Data::DateTime(_) => "#DATE!".to_owned(),
                value => value.to_string(),
            };
            put(&mut rows, cell.get_position(), text, &mut room)?;
        }
        // Cells that are merged down the rows hold for each.
        for range in merged {
            let text = rows
                .get(range.start.0 as usize)
                .and_then(|row| row.get(range.start.1 as usize))
                .cloned()
                .unwrap_or_default();
            for row in range.start.0..range.end.0.min(rows.len() as u32) {
                put(&mut rows, (row + 1, range.start.1), text.clone(), &mut room)?;
            }
        }
        let quoted = |cell: &String| {
            if cell.contains([',', '"', '\n']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.clone() }
        };
        sheets
            .push((name, rows.iter().map(|row| row.iter().map(quoted).collect::<Vec<_>>().join(",") + "\n").collect()));
    }
    Ok(sheets)
}

fn put(rows: &mut Vec<Vec<String>>, (row, column): (u32, u32), text: String, room: &mut usize) -> Result<(), String> {
    let (row, column) = (row as usize, column as usize);
    if text.is_empty() {
        return Ok(());
    }
    let added = (row + 1).saturating_sub(rows.len()) + (column + 1).saturating_sub(rows.get(row).map_or(0, Vec::len));
    *room = room.checked_sub(text.len() + added).ok_or(TOO_LARGE)?;
    rows.resize(rows.len().max(row + 1), Vec::new());
    let cells = &mut rows[row];
    cells.resize(cells.len().max(column + 1), String::new());
    cells[column] = text.replace("\r\n", "\n").replace('\r', "\n");
    Ok(())
}

/// A small archive can unpack to any size.
fn check_size(bytes: &[u8], most: usize) -> Result<(), String> {
    let damaged = |error: zip::result::ZipError| format!("it is not an .xlsx workbook that can be read: {error}");
    let (mut archive, mut room) = (zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?, most as u64);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let length = io::copy(&mut part.take(room + 1), &mut io::sink()).map_err(|error| damaged(error.into()))?;
        room = room.checked_sub(length).ok_or(TOO_LARGE)?;
    }
    Ok(())
}

/// How many times its text a workbook's markup and pictures may take.
pub(super) const MARKUP: usize = 32;
const TOO_LARGE: &str = "the workbook is over the limit of limits.plan_bytes";
