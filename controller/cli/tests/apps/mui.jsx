import {
  AppBar, Autocomplete, Button, Checkbox, Dialog, DialogActions, DialogTitle, Fab, FormControlLabel, IconButton, Menu, MenuItem,
  Radio, RadioGroup, Rating, Slider, Snackbar, Stack, SvgIcon, Switch, Tab, Tabs, TextField, Toolbar, Tooltip, Typography,
} from '@mui/material';
import { DateField, LocalizationProvider } from '@mui/x-date-pickers';
import { AdapterDayjs } from '@mui/x-date-pickers/AdapterDayjs';
import { useState } from 'react';
import { createRoot } from 'react-dom/client';

const CITIES = Array.from({ length: 300 }, (_, index) => `City ${index}`).concat('Oslo', 'Osaka');
const TABS = ['Flights', 'Hotels', 'Trains', 'Ferries', 'Car hire', 'Insurance'];

function Booking() {
  const [said, say] = useState('Book a trip');
  const [form, setForm] = useState({ name: '', cabin: 'Economy', tab: 0 });
  const [open, setOpen] = useState(null);
  const set = change => setForm({ ...form, ...change });
  return (
    <LocalizationProvider dateAdapter={AdapterDayjs}>
      <AppBar position="sticky"><Toolbar>
        <Typography sx={{ flexGrow: 1 }}>{said}</Typography>
        <Tooltip title="More"><IconButton color="inherit" onClick={event => setOpen(event.currentTarget)}>
          <SvgIcon><circle cx="12" cy="12" r="4" /></SvgIcon>
        </IconButton></Tooltip>
      </Toolbar></AppBar>
      <Menu open={open instanceof Element} anchorEl={open instanceof Element ? open : null} onClose={() => setOpen(null)}>
        <MenuItem onClick={() => [setOpen(null), say('Signed out')]}>Sign out</MenuItem>
      </Menu>
      <Tabs value={form.tab} variant="scrollable" onChange={(_, tab) => [set({ tab }), say(`Looking at ${TABS[tab]}`)]}>
        {TABS.map(tab => <Tab key={tab} label={tab} />)}
      </Tabs>
      <Stack spacing={3} sx={{ p: 2 }}>
        <TextField required label="Full name" value={form.name} onChange={event => set({ name: event.target.value })} />
        <TextField select label="Cabin" value={form.cabin} onChange={({ target }) => [set({ cabin: target.value }), say(`Flying ${target.value}`)]}>
          {['Economy', 'Premium Economy', 'Business'].map(cabin => <MenuItem key={cabin} value={cabin}>{cabin}</MenuItem>)}
        </TextField>
        <Autocomplete options={CITIES} onChange={(_, city) => say(`Going to ${city}`)} renderInput={params => <TextField {...params} label="Destination" />} />
        <Autocomplete multiple options={['Vegan', 'Halal', 'Kosher']} onChange={(_, meals) => say(`Meals: ${meals.join(' and ')}`)}
          renderInput={params => <TextField {...params} label="Meals" />} />
        <DateField label="Departure" onChange={day => day?.isValid() && say(`Leaving ${day.format('YYYY-MM-DD')}`)} />
        <div><Typography id="bags">Bags</Typography>
          <Slider aria-labelledby="bags" max={5} defaultValue={1} marks onChange={(_, bags) => say(`${bags} bags`)} /></div>
        <FormControlLabel control={<Switch onChange={(_, on) => say(`Return is ${on}`)} />} label="Return trip" />
        <RadioGroup row onChange={(_, seat) => say(`Sitting by the ${seat}`)}>
          <FormControlLabel value="window" control={<Radio />} label="Window" /><FormControlLabel value="aisle" control={<Radio />} label="Aisle" />
        </RadioGroup>
        <Rating onChange={(_, stars) => say(`Rated ${stars}`)} />
        <TextField multiline rows={4} label="Requests" />
        <Button component="label" variant="outlined">Attach passport
          <input type="file" hidden onChange={({ target }) => say(`Attached ${target.files[0].name}`)} /></Button>
        <FormControlLabel control={<Checkbox onChange={(_, agreed) => set({ agreed })} />} label="I accept the terms" />
        <Button variant="contained" disabled={!form.agreed} onClick={() => setOpen('dialog')}>Book</Button>
      </Stack>
      <Fab sx={{ position: 'fixed', right: 16, bottom: 16 }} aria-label="Help">?</Fab>
      <Dialog open={open === 'dialog'}><DialogTitle>Book this trip?</DialogTitle>
        <DialogActions><Button onClick={() => setOpen(null)}>Back</Button><Button onClick={() => setOpen('booked')}>Confirm</Button></DialogActions></Dialog>
      <Snackbar open={open === 'booked'} autoHideDuration={6000} onClose={() => setOpen(null)} message={`Booked for ${form.name}`} />
    </LocalizationProvider>
  );
}

createRoot(document.getElementById('root')).render(<Booking />);
