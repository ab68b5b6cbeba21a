"""What every report is made of: tables, figures, HTML pages and text for the terminal."""
