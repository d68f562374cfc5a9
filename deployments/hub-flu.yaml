# Weekly influenza admissions in US states, from the CDC's FluSight hub. For its other hubs, use covid or rsv.
source: hub
read:
  feed: flu
schedule: "0 18 * * *"
timezone: America/New_York
