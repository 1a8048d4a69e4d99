throw new Error('out of stock');
